"""What every other room needs: errors, the trace, files, tables and JSON."""
