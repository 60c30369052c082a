"""From records to conclusions: rows, intervals, paired tests and the accuracy gate."""
