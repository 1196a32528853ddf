"""Read what a pickle or a joblib file describes, without importing or calling anything that it names."""
