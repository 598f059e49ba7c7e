"""The three kinds of file that users write, checked at load, and their templates and expressions."""
