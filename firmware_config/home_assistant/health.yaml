blueprint:
  name: farwatch camera that is not watching
  description: Tells when a farwatch camera is offline, blind, without a signal or disarmed, and when it is back.
  domain: automation
  homeassistant:
    min_version: 2025.4.0  # before that, a variable set inside a loop was forgotten at its end
  input:
    health:
      name: Health
      description: The camera's "Health" sensor.
      selector:
        entity:
          filter:
            domain: sensor
            integration: mqtt
    notify_action:
      name: Notification action
      description: The phone's action, such as notify.mobile_app_pixel.
      selector:
        text:
    patience:
      name: Patience
      description: A shorter fault, such as a restart, is not told. A recovery must last three times as long.
      default: 20
      selector:
        number:
          min: 1
          max: 3600
          unit_of_measurement: seconds

# One run follows a fault to its end, so a link that flaps gives one notification, and one more once it is steady.
mode: single
max_exceeded: silent

triggers:
  - trigger: state
    entity_id: !input health
    to: ~
  - trigger: homeassistant
    event: start

variables:
  health: !input health
  patience: !input patience
  faults: {unavailable: offline, blind: blind, no_signal: no_signal, disarmed: disarmed}
  told: []

actions:
  - repeat:
      while: "{{ told != [] or states(health) in faults }}"
      sequence:
        - delay: "{{ patience }}"
        - variables:
            word: "{{ faults.get(states(health), states(health)) }}"
            is_new_fault: "{{ states(health) in faults and word not in told }}"
            has_recovered: >-
              {{ told != [] and states(health) not in faults and has_value(health)
                 and (now() - states[health].last_changed).total_seconds() >= 3 * patience }}
        - if: "{{ is_new_fault or has_recovered }}"
          then:
            - variables:
                told: "{{ told + [word] if is_new_fault else [] }}"
            - action: !input notify_action
              continue_on_error: true
              data:
                title: "{{ 'Recovered: ' if has_recovered else '' }}{{ device_attr(health, 'name') }} is {{ word }}"
                message: >-
                  Since {{ as_local(states[health].last_changed).strftime('%H:%M, %d %b') }}
                  {{- ': ' ~ state_attr(health, 'reason') if state_attr(health, 'reason') else '' }}
                data:
                  tag: "farwatch-{{ health }}"
                  priority: high
