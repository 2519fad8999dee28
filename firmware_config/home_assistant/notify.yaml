blueprint:
  name: farwatch alert on a phone
  description: Sends one notification for each event of a farwatch camera, with its picture.
  domain: automation
  input:
    camera_id:
      name: Camera
      description: The camera's device.id, which is also the name of its device.
      selector:
        text:
    snapshot:
      name: Picture
      description: That camera's "Last snapshot" entity.
      selector:
        entity:
          filter:
            domain: image
            integration: mqtt
    notify_action:
      name: Notification action
      description: The phone's action, such as notify.mobile_app_pixel.
      selector:
        text:

mode: parallel
max: 1000000  # starts that waited out an outage come all at once, and Home Assistant drops those past this

trigger_variables:
  camera_id: !input camera_id

triggers:
  - trigger: mqtt
    topic: "farwatch/{{ camera_id }}/event"
    qos: 1
    value_template: "{{ value_json.type }}"
    payload: start

variables:
  snapshot: !input snapshot
  started: "{{ now().timestamp() }}"

actions:
  # The picture travels apart from the event. An alert is not held for more than 10 s, nor given an older picture.
  - wait_template: "{{ as_timestamp(states(snapshot), 0) > started - 1 }}"
    timeout: 10
  - variables:
      alert: "{{ trigger.payload_json }}"
      picture: "{{ {'image': '/api/image_proxy/' ~ snapshot} if wait.completed else {} }}"
  - action: !input notify_action
    data:
      title: "{{ 'Test from' if alert.get('test') else 'Movement at' }} {{ camera_id }}"
      message: >-
        {{ 'In ' ~ alert.zones | join(', ') if alert.get('zones') else 'In view' }}
        {{- ' at ' ~ as_local(as_datetime(alert.time)).strftime('%H:%M:%S, %d %b') if alert.time_trusted else '' }}
      # With the event as its tag, a start that is delivered twice replaces its own notification.
      data: "{{ dict(picture, tag='farwatch-' ~ alert.event, alert_once=true, priority='high', ttl=0) }}"
