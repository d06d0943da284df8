"""The cost over one or two parameters, and a sample of the data. Nothing here draws."""
