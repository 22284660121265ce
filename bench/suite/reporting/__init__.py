"""From records to a ranking, tables, figures and the report."""
