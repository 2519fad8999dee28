blueprint:
  name: farwatch events of one camera, without a hub
  description: Sends one notification for each confirmed event of a camera, with that event's own picture or none.
  domain: automation
  homeassistant:
    min_version: 2024.11.0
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
    level:
      name: Level
      description: With "possible", events that the camera is unsure of are told too.
      default: confirmed
      selector:
        select:
          options: [confirmed, possible]
    media_folder:
      name: Media folder
      description: Home Assistant's local media folder. Pictures are saved under farwatch/ in it.
      default: /media
      selector:
        text:

mode: parallel
max: 1000000  # starts that waited out an outage come all at once, and Home Assistant drops those past this

trigger_variables:
  camera_id: !input camera_id

triggers:
  - id: event
    trigger: mqtt
    topic: "farwatch/{{ camera_id }}/event"
    qos: 1
    value_template: "{{ 'news' if value_json.type == 'start' or value_json.get('confirms') else 'none' }}"
    payload: news
  - id: picture
    trigger: mqtt
    topic: "farwatch/{{ camera_id }}/snapshot/+/+"
    encoding: ""

variables:
  snapshot: !input snapshot
  level: !input level
  media_folder: !input media_folder
  file: >-
    farwatch/{{ camera_id }}/
    {{- trigger.topic.split('/')[3] if trigger.id == 'picture' else trigger.payload_json.event }}.jpg

actions:
  - if:
      - condition: trigger
        id: picture
    # The entity holds only the latest picture, and a phone fetches its picture later. So each gets a file of its own,
    # which counts only if the entity held this very picture both before and after it was saved.
    then:
      - variables:
          fingerprint: "sha1:{{ trigger.payload | string | sha1 }}"
      - wait_template: &is_this_picture "{{ is_state_attr(snapshot, 'fingerprint', fingerprint) }}"
        timeout: 10
        continue_on_timeout: false
      - action: image.snapshot
        target:
          entity_id: !input snapshot
        data:
          filename: "{{ media_folder }}/{{ file }}"
      - condition: template
        value_template: *is_this_picture
      - repeat:  # a picture can overtake its event
          count: 4
          sequence:
            - event: farwatch_picture_saved
              event_data:
                file: "{{ file }}"
            - delay: 2
    else:
      - condition: >-  # a message with no level, from an older camera, is confirmed
          {{ trigger.payload_json.type == 'start' if level == 'possible'
             else trigger.payload_json.get('level') != 'possible' }}
      - wait_for_trigger:
          - trigger: event
            event_type: farwatch_picture_saved
            event_data:
              file: "{{ file }}"
        timeout: 10
      - variables:
          alert: "{{ trigger.payload_json }}"
          place: "{{ trigger.payload_json.get('position') or {} }}"
          picture: "{{ {'image': '/media/local/' ~ file} if wait.trigger else {} }}"
          map: "https://www.openstreetmap.org/?mlat={{ place.get('latitude') }}&mlon={{ place.get('longitude') }}"
          link: "{{ {'url': map, 'clickAction': map} if 'latitude' in place else {} }}"
          late: "{{ alert.time_trusted and now() - as_datetime(alert.time) > timedelta(minutes=1) }}"
      - action: !input notify_action
        data:
          title: "{{ 'Late: ' if late else '' }}{{ 'Test from' if alert.get('test') else 'Movement at' }} {{ camera_id }}"
          message: >-
            {{ 'In ' ~ alert.zones | join(', ') if alert.get('zones') else 'In view' }}
            {{- ' at ' ~ as_local(as_datetime(alert.time)).strftime('%H:%M:%S, %d %b') if alert.time_trusted else '' }}
            {{- ', %.0f m away' % place.range_m if 'range_m' in place else '' }}
            {{- ', bearing %.1f°' % place.bearing_deg if place else '' }} ({{ alert.event[:8] }})
          # With the event as its tag, a start that is delivered twice replaces its own notification.
          data: "{{ dict(picture, tag='farwatch-' ~ alert.event, alert_once=true, priority='high', ttl=0, **link) }}"
