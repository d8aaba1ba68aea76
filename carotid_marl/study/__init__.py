"""A results folder: records, readers' edits, batches, tables, the report and the review page."""
