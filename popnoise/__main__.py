"""`python -m popnoise` is the `popnoise` command."""

from popnoise.cli.app import main

if __name__ == "__main__":
    main()
