# A chat in the browser. In this folder, with the last command in a second terminal:
#
#   npm install
#   sluice serve --data /tmp/chat
#   python3 -m http.server --bind 127.0.0.1 8000
#
# Then open http://127.0.0.1:8000 in two windows.

stomp:
  allowed_origins: http://127.0.0.1:8000    # where the page comes from

anonymous: visitor    # a page cannot keep a password, so visitors may use one topic and nothing else
users:
  visitor: {read: /topic/chat, write: /topic/chat, create: /topic/chat}
