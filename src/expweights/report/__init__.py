"""What a run showed: the summary, plots and the HTML page."""
