"""Tools for the maintainers of Handful. They are run from a clone, and are not part of the installed package."""
