"""Small tools that know nothing of detection."""
