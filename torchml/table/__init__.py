"""Reading files, and the schema that says what each column is."""
