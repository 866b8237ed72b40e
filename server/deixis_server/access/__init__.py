"""Access control: tokens, roles, sign-ins, the hub's certificate and the audit log."""
