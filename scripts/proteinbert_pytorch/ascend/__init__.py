"""What an Ascend machine has and needs. Standard library only: this runs before any install."""
