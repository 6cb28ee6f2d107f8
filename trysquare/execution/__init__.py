"""Where attempts and scorings are carried out. Nothing here knows of an archive or a terminal."""
