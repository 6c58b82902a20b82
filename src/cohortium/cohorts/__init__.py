"""From an OMOP or PCORnet database to the analysis table, by one shared definition.

`language` reads the definition, `models` say where each data model keeps things, `query` writes the SQL, `engines`
run it, and `extraction` joins them up.
"""
