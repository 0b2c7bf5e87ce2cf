# Leave an optimised memcap, memreport and memview in .venv/bin, with torch and transformers
need_programs
need_stand_in
