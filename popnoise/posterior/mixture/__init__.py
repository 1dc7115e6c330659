"""The default hierarchical model. docs/theory/methods.md states it."""
