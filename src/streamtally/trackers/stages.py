"""The labels of the coverage tallies. They are saved, so they never change."""

# The stages of a prediction. They stand where a tally has the true label.
ARRIVED, LABELLED, ASSUMED = "arrived", "labelled", "assumed"
IGNORED = "ignored"  # its label came, and is one to leave out
CLASS_MARK = "="  # before a predicted class, which keeps it apart from the stages
FLAGGED_MARK = "+"  # after a stage, beside a score, if the positive label was predicted
