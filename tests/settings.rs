//! Writes obey a table's properties, or refuse them by name.
