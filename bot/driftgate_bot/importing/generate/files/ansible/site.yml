- name: Set up the host
  hosts: server
  gather_facts: false
  vars:
    balanced: "{{ services | selectattr('protocol', 'defined') }}"
    cron_jobs: "{{ services | selectattr('schedule', 'defined') }}"
  tasks:
    - name: Check the settings
      ansible.builtin.assert:
        that:
          - ansible_user != 'root'
          - base is match('/[A-Za-z0-9_./-]+$')
        fail_msg: Use an account other than root, and a base without spaces or special characters.

    - name: Check the databases' passwords
      ansible.builtin.assert:
        that: lookup('env', item.reference) is match('[A-Za-z0-9_.~-]{12,}$')
        fail_msg: A database's password goes into URLs. Use 12 or more letters and digits.
      loop: "{{ databases }}"
      loop_control: {label: "{{ item.name }}"}

    - name: Set up the system
      ansible.builtin.import_tasks: system.yml
      when: system_setup
      become: true

    - name: Create the folders
      ansible.builtin.file:
        path: "{{ base }}/{{ item }}"
        state: directory
        mode: "0700"
      loop: [bin, etc, logs, run]

    # A folder that exists keeps its owner, in case the system or another program uses it.
    - name: Create the disks' folders
      become: "{{ system_setup }}"
      ansible.builtin.command:
        argv: [install, -d, -m, "0700", -o, "{{ ansible_user }}", --, "{{ item }}"]
        creates: "{{ item }}"
        expand_argument_vars: false
      loop: "{{ services | selectattr('disk', 'defined') | map(attribute='disk') }}"

    - name: Write the services' scripts
      ansible.builtin.template:
        src: run-service.j2
        dest: "{{ base }}/bin/run-{{ item.name }}"
        mode: "0700"
      loop: "{{ services }}"
      loop_control: {label: "{{ item.name }}"}

    - name: Install the server for static sites
      ansible.builtin.copy:
        src: serve-static
        dest: "{{ base }}/bin/serve-static"
        mode: "0700"
      when: services | selectattr('publish', 'defined') | length > 0

    - name: Write the databases' scripts
      ansible.builtin.template:
        src: run-postgres.j2
        dest: "{{ base }}/bin/run-{{ item.name }}"
        mode: "0700"
      loop: "{{ databases }}"
      loop_control: {label: "{{ item.name }}"}

    - name: Write the databases' passwords
      ansible.builtin.copy:
        content: "{{ lookup('env', item.reference) }}"
        dest: "{{ base }}/etc/{{ item.name }}.password"
        mode: "0600"
      diff: false
      loop: "{{ databases }}"
      loop_control: {label: "{{ item.name }}"}

    - name: Configure HAProxy
      ansible.builtin.template:
        src: haproxy.cfg.j2
        dest: "{{ base }}/etc/haproxy.cfg"
        mode: "0600"
        validate: env PATH={{ search_path | quote }} haproxy -c -f %s
      when: balanced | length > 0
      notify: Reload HAProxy

    - name: Configure supervisord
      ansible.builtin.template:
        src: supervisord.conf.j2
        dest: "{{ base }}/etc/supervisord.conf"
        mode: "0600"
      notify: Start the programs

    - name: Write the control script
      ansible.builtin.template:
        src: control.j2
        dest: "{{ base }}/bin/control"
        mode: "0700"

    - name: Schedule the cron jobs
      become: "{{ system_setup }}"
      ansible.builtin.template:
        src: cron.j2
        dest: "{{ cron_file }}"
        mode: "0644"

    - name: See whether the programs run
      ansible.builtin.command: "{{ base }}/bin/control check"
      register: programs
      check_mode: false
      changed_when: false
      failed_when: false

    - name: Keep supervisord, HAProxy and the databases running
      ansible.builtin.debug:
        msg: A program is stopped, or a database refuses its password.
      changed_when: programs.rc != 0
      notify: Start the programs

  handlers:
    - name: Load the firewall rule
      become: true
      ansible.builtin.command: /usr/sbin/nft -f /etc/driftgate-apps.nft

    - name: Start the boot unit
      listen: Start the programs
      become: true
      ansible.builtin.shell: systemctl daemon-reload && systemctl start driftgate-apps
      when: system_setup

    - name: Start what is new or stopped
      listen: Start the programs
      ansible.builtin.command: "{{ base }}/bin/control up"

    - name: Reload HAProxy
      ansible.builtin.command: "{{ base }}/bin/control signal USR2 haproxy"
