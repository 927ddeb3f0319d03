# `copier copy` on this repo's URL uses the newest starter, as `gitopsmith init` does.
!include templates/starter/copier.yml
