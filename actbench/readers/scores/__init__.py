"""An outside model's predictions: `formats` opens the file, and `columns` says what it means."""
