"""The machinery that answers: convex sets, their bounds and their draws."""
