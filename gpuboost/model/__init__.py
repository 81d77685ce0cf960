"""The trained model: its trees and features, its file format, and prediction."""
