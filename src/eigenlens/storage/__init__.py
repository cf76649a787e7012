"""The model file, and writing files without ever leaving half of one."""
