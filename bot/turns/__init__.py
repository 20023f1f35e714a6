"""One turn for a script: choosing its session, seeing it through, and reporting on it."""
