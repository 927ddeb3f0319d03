CREATE TABLE IF NOT EXISTS visits (page text, seen timestamptz);
