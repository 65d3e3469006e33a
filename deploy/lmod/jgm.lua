-- Lies in PREFIX/share/jgm/modulefiles/jgm, and finds PREFIX from there:
--   module use PREFIX/share/jgm/modulefiles
-- In a copy that is kept elsewhere, write the path here.
local prefix = myFileName():match("^(.*)/share/jgm/modulefiles/")

-- Where the site provides each user with a folder for its collector to read.
local shared = "/shared/jgm"

whatis("Name: jgm")
whatis("Version: " .. myModuleVersion())
whatis("Description: Makes a job report on itself")
help([[
  jgm run -- python train.py     in the job script
  jgm show                       at any time, on the login node
]])

if not prefix then
  LmodError("set prefix in " .. myFileName() .. " to where jgm is installed")
end
prepend_path("PATH", pathJoin(prefix, "bin"))

-- man finds the pages through PATH, unless MANPATH replaces that search.
if os.getenv("MANPATH") then
  prepend_path("MANPATH", pathJoin(prefix, "share/man"))
end

local own = pathJoin(shared, os.getenv("USER") or "")
if os.getenv("USER") and isDir(own) and (os.getenv("JGM_DIR") or own) == own then
  setenv("JGM_DIR", own)
end
