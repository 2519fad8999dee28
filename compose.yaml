# Put in your own cameras and topic, and run: docker compose up --build --detach
# The console is then at https://THIS-MACHINE:8642. For its password: docker compose exec farwatch cat console.password
services:
  farwatch:
    build: .
    command:
      - drive=rtsp://viewer:PASSWORD@192.0.2.10/stream1
      - field=rtsp://viewer:PASSWORD@192.0.2.11/stream1
      - --to=ntfys://ntfy.example.org/TOPIC
    environment:
      TZ: UTC # for the times in notifications
    ports:
      - "8642:8642"
    volumes:
      - state:/data
    restart: unless-stopped
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  state:
