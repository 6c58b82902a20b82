"""One model on one site's arrays: its value, score, information and the information's slope."""
