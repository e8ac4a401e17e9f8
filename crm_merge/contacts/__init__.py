"""An optional app: a CRM contact with its children, registered like any host's model."""
