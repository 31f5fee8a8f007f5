"""Any container or file in; checked, encoded columns out. Nothing is fitted here."""
