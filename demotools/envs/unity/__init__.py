"""The live link to the Unity Editor and to player builds."""
