"""Decision rules over the scores of a model, and checks of the model itself."""
