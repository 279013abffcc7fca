"""numexpr's expressions."""
