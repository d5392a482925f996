package community

import "slices"

// touch notes that the rights of those who act for a member may have changed.
func (s *State) touch(name string) {
	if m := s.members[name]; m != nil {
		s.changes.Members[name] = true
		for _, user := range m.users() {
			s.changes.Members[user] = true
		}
	}
}

func (s *State) indexMember(m *member) {
	m.inbox, s.members[m.Name] = Inbox(m.Name), m
	if !m.isAlliance() {
		return
	}
	for _, user := range m.users() {
		if s.alliances[user] == nil {
			s.alliances[user] = map[string]bool{}
		}
		s.alliances[user][m.Name] = true
	}
}

func (s *State) unindexMember(name string) {
	if m := s.members[name]; m != nil {
		s.touch(name)
		for _, user := range m.users() {
			delete(s.alliances[user], name)
		}
		delete(s.members, name)
	}
}

// putMember takes a changed copy, never the member that the state has.
func (s *State) putMember(m *member) {
	saved := save(s, memberKey+m.Name, m)
	if saved {
		s.unindexMember(m.Name)
		s.indexMember(m)
		s.touch(m.Name)
	}
}

func (s *State) dropMember(m *member, erase bool) {
	for name := range s.alliances[m.Name] {
		if a := *s.members[name]; a.Supervisor == m.Name {
			s.dropMember(&a, erase)
		} else {
			a.Allies = without(a.Allies, m.Name)
			s.putMember(&a)
		}
	}
	for _, st := range s.seats[m.Name] {
		if s.channels[st.Channel].Owner == m.Name {
			s.dropChannel(st.Channel, erase)
		} else {
			s.dropSeat(st)
		}
	}
	for _, each := range s.subjects {
		if each.AddedBy == m.Name {
			s.putSubject(&subject{Name: each.Name, Parent: each.Parent})
		}
	}
	s.unindexMember(m.Name)
	delete(s.seats, m.Name)
	delete(s.alliances, m.Name)
	save[member](s, memberKey+m.Name, nil)
	s.changes.Gone = append(s.changes.Gone, Departure{m.Name, erase, m.PasswordHash != ""})
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(each string) bool { return each == name })
}

func (s *State) indexChannel(ch *Channel) {
	s.channels[ch.Name] = ch
	if ch.seats == nil {
		ch.seats = map[string]*seat{}
	}
}

func (s *State) putChannel(ch *Channel) {
	s.indexChannel(ch)
	saved := save(s, channelKey+ch.Name, ch)
	if saved {
		s.changes.Channels[ch.Name] = true
	}
}

func (s *State) dropChannel(name string, forget bool) {
	ch := s.channels[name]
	if ch == nil {
		return
	}
	for _, st := range ch.seats {
		s.dropSeat(st)
		if st.Member != ch.Owner && st.Standing == subscribed {
			s.notify(Notice{To: st.Member, Notice: "destroyed", Channel: name})
		}
	}
	delete(s.channels, name)
	save[Channel](s, channelKey+name, nil)
	s.changes.Channels[name] = true
	if forget {
		s.changes.Forgotten = append(s.changes.Forgotten, name)
	}
}

func (s *State) indexSeat(st *seat) {
	if s.seats[st.Member] == nil {
		s.seats[st.Member] = map[string]*seat{}
	}
	s.seats[st.Member][st.Channel], s.channels[st.Channel].seats[st.Member] = st, st
}

func (s *State) putSeat(st *seat) {
	s.indexSeat(st)
	saved := save(s, seatKey+st.Channel+"/"+st.Member, st)
	if saved {
		s.touch(st.Member)
	}
}

func (s *State) dropSeat(st *seat) {
	delete(s.seats[st.Member], st.Channel)
	delete(s.channels[st.Channel].seats, st.Member)
	save[seat](s, seatKey+st.Channel+"/"+st.Member, nil)
	s.touch(st.Member)
}

func (s *State) dropApplicant(name string) {
	delete(s.applicants, name)
	save[applicant](s, applicantKey+name, nil)
}

func (s *State) putSubject(each *subject) {
	s.subjects[each.Name] = each
	save(s, subjectKey+each.Name, each)
}

// dropSubject hands what is under a subject to its parent.
func (s *State) dropSubject(gone *subject) {
	refile := func(l *Listing) bool {
		if !slices.Contains(l.Subjects, gone.Name) {
			return false
		}
		l.Subjects = without(l.Subjects, gone.Name)
		if gone.Parent != "" && !slices.Contains(l.Subjects, gone.Parent) {
			l.Subjects = append(l.Subjects, gone.Parent)
		}
		return true
	}
	for _, child := range s.subjects {
		if child.Parent == gone.Name {
			child.Parent = gone.Parent
			s.putSubject(child)
		}
	}
	for _, m := range s.members {
		moved := refile(&m.Listing)
		if moved {
			save(s, memberKey+m.Name, m)
		}
	}
	for _, ch := range s.channels {
		moved := refile(&ch.Listing)
		if moved {
			save(s, channelKey+ch.Name, ch)
		}
	}
	for _, a := range s.applicants {
		moved := refile(&a.Listing)
		if moved {
			save(s, applicantKey+a.Name, a)
		}
	}
	delete(s.subjects, gone.Name)
	save[subject](s, subjectKey+gone.Name, nil)
}
