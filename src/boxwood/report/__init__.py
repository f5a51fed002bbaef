"""An audit: named checks of one model, as a gate, as JSON and as one self-contained HTML page."""
