"""What every layer needs: errors, files, progress, types and stored names."""
