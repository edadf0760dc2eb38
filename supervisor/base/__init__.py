"""Small utilities that know nothing of sessions: files, folders, concurrency, redaction and wording."""
