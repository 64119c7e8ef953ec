"""What every part needs of the machine: its files, its terminal and its installed extras."""
