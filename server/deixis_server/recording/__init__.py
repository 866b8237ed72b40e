"""Recording a session: ingest, Record and Stop, the rig's live state, and the preflight."""
