- name: Put a release on the hosts, beside the live one
  hosts: all
  gather_facts: false
  tasks:
    - when: inventory_hostname in driftgate_hosts
      block:
        - name: Copy the artifact
          ansible.builtin.copy:
            src: "{{ driftgate_artifact }}"
            dest: "{{ driftgate_root }}/incoming/"
            mode: "0600"
            decrypt: false

        - name: Check and unpack it
          driftgate_release:
            step: unpack
            root: "{{ driftgate_root }}"
            release: "{{ driftgate_release }}"
            record: "{{ driftgate_record }}"
            env_file: "{{ driftgate_env_file }}"
            env: "{{ driftgate_env }}"
