"""A fitted model in library-free form: its columns, its trees and how their leaves become a label."""
