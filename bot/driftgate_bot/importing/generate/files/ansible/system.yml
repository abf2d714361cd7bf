- name: Install the packages
  ansible.builtin.apt:
    name: "{{ packages }}"
    update_cache: "{{ not ansible_check_mode }}"

- name: Create the base folder
  ansible.builtin.file:
    path: "{{ base }}"
    state: directory
    owner: "{{ ansible_user }}"
    mode: "0700"

- name: Write the firewall rule
  ansible.builtin.template:
    src: firewall.nft.j2
    dest: /etc/driftgate-apps.nft
    mode: "0644"
  notify: Load the firewall rule

- name: Write the boot unit
  ansible.builtin.template:
    src: boot.service.j2
    dest: /etc/systemd/system/driftgate-apps.service
    mode: "0644"
  notify: Start the programs

# Unlike the systemd module, this can be previewed before the unit exists.
- name: Enable the boot unit
  ansible.builtin.command:
    cmd: systemctl enable driftgate-apps
    creates: /etc/systemd/system/multi-user.target.wants/driftgate-apps.service
