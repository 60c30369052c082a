"""crf-plus: a perceptron with a CRF on its outputs, trained on unlabelled nodes too."""
