image: {repository: "", tag: ""}
replicas: 1
env: []
files: {}  # by name; they appear in /etc/app
host: ""  # with one, the app is told its public address
