# On a new host, the apt module fails in check mode: it has no package lists yet.
- name: See which packages are installed
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status} '] + packages }}"
    expand_argument_vars: false
  register: installed
  check_mode: false
  changed_when: false
  failed_when: installed.rc > 1

- name: Have the packages installed
  ansible.builtin.debug:
    msg: "{{ packages | join(', ') }}"
  register: missing_packages
  changed_when: installed.stdout.split() != ['installed'] * packages | length

- name: Install the packages
  ansible.builtin.shell: apt-get update && apt-get install --yes {{ packages | map('quote') | join(' ') }}
  environment: {DEBIAN_FRONTEND: noninteractive}
  when: missing_packages is changed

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
