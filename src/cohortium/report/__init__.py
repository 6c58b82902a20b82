"""From a result to a terminal table, figures, spreadsheets and a page."""
