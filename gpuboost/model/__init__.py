"""The trained model: host arrays, prediction, explanation, the file format and exports."""
