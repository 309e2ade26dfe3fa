"""What an evaluation finds, as report.json and report.html."""
