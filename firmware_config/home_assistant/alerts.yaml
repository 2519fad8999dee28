blueprint:
  name: farwatch alerts on a phone
  description: Tells what the farwatch hub has seen, on all cameras, once for each incident and again when there is news.
  domain: automation
  homeassistant:
    min_version: 2025.4.0  # before that, a variable set inside a loop was forgotten at its end
  input:
    notify_action:
      name: Notification action
      description: The phone's action, such as notify.mobile_app_pixel.
      selector:
        text:
    ignore_labels:
      name: Ignore
      description: Movement that the hub could not name is always told.
      default: []
      selector:
        select:
          multiple: true
          options: [animal, bird, aircraft, boat, vehicle, person]
    console:
      name: Console
      description: The address of the hub's console. With it a tap opens the alert there, and without it the map.
      default: ""
      selector:
        text:
    media_folder:
      name: Media folder
      description: Home Assistant's local media folder. Pictures are saved under farwatch/ in it.
      default: /media
      selector:
        text:

mode: parallel
max: 1000000  # alerts that waited out an outage come all at once, and Home Assistant drops those past this

triggers:
  - id: alert
    trigger: mqtt
    topic: farwatch/+/alert
    qos: 1
    value_template: "{{ 'news' if value_json.news else 'none' }}"
    payload: news
  - id: picture
    trigger: mqtt
    topic: farwatch/+/snapshot/+/+
    encoding: ""

variables:
  ignore_labels: !input ignore_labels
  console: !input console
  media_folder: !input media_folder
  subject: >-
    {{ trigger.topic.split('/')[1] }}/
    {{- trigger.topic.split('/')[3] if trigger.id == 'picture' else trigger.payload_json.event }}

actions:
  - if:
      - condition: trigger
        id: picture
    # A camera's entity holds only its latest picture, and a phone fetches its picture later. So each gets a file of
    # its own, which counts only if the entity held this very picture both before and after it was saved.
    then:
      - variables:
          file: "farwatch/{{ subject }}-{{ trigger.topic.split('/')[4] }}.jpg"
          fingerprint: "sha1:{{ trigger.payload | string | sha1 }}"
          snapshot: >-
            {%- set identifier = ('mqtt', 'farwatch-' ~ trigger.topic.split('/')[1]) -%}
            {%- for entity in integration_entities('mqtt') | select('match', 'image[.]') -%}
              {{ entity if identifier in (device_attr(entity, 'identifiers') or []) else '' }}
            {%- endfor -%}
      - condition: "{{ snapshot != '' and '..' not in file }}"
      - wait_template: &is_this_picture "{{ is_state_attr(snapshot, 'fingerprint', fingerprint) }}"
        timeout: 10
        continue_on_timeout: false
      - action: image.snapshot
        target:
          entity_id: "{{ snapshot }}"
        data:
          filename: "{{ media_folder }}/{{ file }}"
      - condition: template
        value_template: *is_this_picture
      # An event may get its label minutes after its picture, so this run answers for it, until a later picture does.
      - repeat:
          while: "{{ repeat.first or wait.trigger.id == 'wanted' }}"
          sequence:
            - delay: 0.2  # whoever asked is listening by then
            - event: farwatch_picture_ready
              event_data:
                subject: "{{ subject }}"
                file: "{{ file }}"
            - wait_for_trigger:
                - id: wanted
                  trigger: event
                  event_type: farwatch_picture_wanted
                  event_data:
                    subject: "{{ subject }}"
                - &picture_ready
                  trigger: event
                  event_type: farwatch_picture_ready
                  event_data:
                    subject: "{{ subject }}"
              timeout: 600
              continue_on_timeout: false
    else:
      - condition: "{{ trigger.payload_json.label not in ignore_labels }}"
      - repeat:
          until: "{{ wait.completed or repeat.index == 3 }}"
          sequence:
            - event: farwatch_picture_wanted
              event_data:
                subject: "{{ subject }}"
            - wait_for_trigger:
                - *picture_ready
              timeout: 3
      - variables:
          alert: "{{ trigger.payload_json }}"
          place: "{{ alert.get('position') or {} }}"
          picture: "{{ {'image': '/media/local/' ~ wait.trigger.event.data.file} if wait.completed else {} }}"
          page: >-
            {%- if console -%}
              {{ console.rstrip('/') }}/#/alerts/{{ alert.event | urlencode }}
            {%- elif 'latitude' in place -%}
              https://www.openstreetmap.org/?mlat={{ place.latitude }}&mlon={{ place.longitude }}
            {%- endif -%}
          link: "{{ {'url': page, 'clickAction': page} if page else {} }}"
          late: "{{ alert.time_trusted and now() - as_datetime(alert.time) > timedelta(minutes=1) }}"
          # An animal that comes later must not replace the notification of a person.
          tag: "farwatch-{{ alert.incident }}-{{ alert.label }}"
      - action: !input notify_action
        data:
          title: "{{ 'Late: ' if late else '' }}{{ alert.title }}"
          message: >-
            {{ 'In ' ~ alert.zones | join(', ') if alert.zones else 'In view' }}
            {{- ' at ' ~ as_local(as_datetime(alert.time)).strftime('%H:%M:%S, %d %b') if alert.time_trusted else '' }}
          data: "{{ dict(picture, tag=tag, priority='high', ttl=0, **link) }}"
